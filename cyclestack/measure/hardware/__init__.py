"""Taking measurements on a GPU. Nothing here changes a clock or a setting."""
