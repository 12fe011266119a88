"""What is fitted: the training data, the regression, and the choices that are made for the user."""
