"""The timeline: a trace as tracks of lanes, which can be sampled at any zoom."""
