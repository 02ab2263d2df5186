"""What runs on a client: local training, the attacks and the sanitizer."""
