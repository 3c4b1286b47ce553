"""What only the files of earlier releases need, to open and give their features. Nothing here is fitted."""
