"""What the familiar designs share: staircases, the normal curve of sensitivity tests, and Joseph's recursion."""
