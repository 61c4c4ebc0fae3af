"""Asks the port in its argument for a model through the hub's client, and does without an answer."""

import sys

import huggingface_hub

huggingface_hub.fetch(int(sys.argv[1]))
