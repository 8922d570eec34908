"""Real servers on loopback, for the tests marked `services`. `make test-services` fetches them and runs those tests."""
