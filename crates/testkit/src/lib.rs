//! A scripted model, scratch repositories and faults for Muster's tests.
