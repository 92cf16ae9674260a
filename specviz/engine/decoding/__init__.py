"""The decoding loop, the acceptance rule, and the interface through which they run and score any drafter."""
