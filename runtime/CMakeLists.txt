# libtilecast: the runtime and its simulator.
