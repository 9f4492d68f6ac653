import os

# Every session verifies its IR.
os.environ["KILN_FLAGS"] = "--verify_ir"
# Results follow their arguments to a device, so there must be a choice.
os.environ["JAX_NUM_CPU_DEVICES"] = "2"
