//! Probes, doctor and repair, in a fault lab.
