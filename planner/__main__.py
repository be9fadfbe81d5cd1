from planner.cli import start

start()
