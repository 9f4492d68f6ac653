"""Times Kiln against its peers. `./dev bench` sets everything up and runs it."""
