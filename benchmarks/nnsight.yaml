# nnsight otherwise gives every object in the process a method `save`, which breaks other libraries.
APP: {PYMOUNT: false}
