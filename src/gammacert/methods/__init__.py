"""One way to a verdict in each file. A method asks for passes and never calls a model."""
