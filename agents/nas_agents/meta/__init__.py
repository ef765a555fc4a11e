"""What the agents that learnt in the LearnToSearch environments are made of."""
