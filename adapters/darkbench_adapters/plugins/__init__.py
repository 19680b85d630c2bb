"""Users' methods: Python plug-ins, commands and results files."""
