"""What every long computation needs: limits on time and memory, and a way to stop at them."""
