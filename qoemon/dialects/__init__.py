"""What gateways and browsers say in JSON, as inputs of the engine. No I/O, and no clock."""
