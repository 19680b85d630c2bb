"""The protocols between the harness and the methods, the registry, and one thin adapter a method."""
