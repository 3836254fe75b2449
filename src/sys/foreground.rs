//! Runs a program on our own streams, and passes a request to stop on to it.
