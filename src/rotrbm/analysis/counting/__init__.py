"""How many images each class has, and how well the classes can be told apart."""
