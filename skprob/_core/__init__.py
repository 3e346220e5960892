"""Input, the block map and the EM driver: what every model stands on."""
