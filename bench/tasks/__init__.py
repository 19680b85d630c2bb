"""What differs between the tasks, and the training, predicting and scoring that they share."""
