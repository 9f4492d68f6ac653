import os

# Every session verifies its IR.
os.environ["KILN_FLAGS"] = "--verify_ir"
