//! A goal's state machine, contracts and admission.
