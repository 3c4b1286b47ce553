"""Sets of images: finding files, naming images, and turning their pixels into arrays."""
