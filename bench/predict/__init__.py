"""`bench predict`: a model on the user's own footage."""
