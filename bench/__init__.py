"""./dev bench: our speed beside that of bare AF_XDP and kernel TCP, measured in one run."""
