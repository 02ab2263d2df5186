"""Two ways to run the same ServerApp and ClientApp: on Flower's Ray engine, or in this process."""
