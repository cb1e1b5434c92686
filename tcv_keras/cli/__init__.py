"""What the commands share: flags, help, output and the handling of errors."""
