"""`bench adapt`: training a model for the user's night footage, with no night labels."""
