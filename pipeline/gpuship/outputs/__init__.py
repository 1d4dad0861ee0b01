"""What is made from a target's packs, for users who do not run the installer: an archive, or an image."""
