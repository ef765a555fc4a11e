"""What the public modules are made of. Nothing here is part of the public interface."""
