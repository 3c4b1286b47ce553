"""From images to the planes that the branches see."""
