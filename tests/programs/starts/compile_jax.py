"""Compiles a gradient, and prints the milliseconds that JAX's own timers cover."""

import jax
import jax.numpy as jnp
import numpy

spans = []


def note_span(event, start, end, **_):
    if event.startswith("/jax/core/compile/"):
        spans.append((start, end))


def loss(weights, batch):
    for weight in weights:
        batch = jax.nn.softmax(jax.nn.gelu(batch @ weight)) + batch
    return jnp.sum(batch)


jax.monitoring.register_event_time_span_listener(note_span)
sizes = [(256, 256)] * 24
gradient = jax.jit(jax.grad(loss))([numpy.ones(size, "f") for size in sizes], numpy.ones((64, 256), "f"))
jax.block_until_ready(gradient)

# Traces lie inside one another.
covered, reached = 0, 0
for start, end in sorted(spans):
    covered += max(0, end - max(start, reached))
    reached = max(reached, end)
print("compiled", 1000 * covered, flush=True)
