"""Opened inputs. Each kind of source makes the same copies, in the way that suits its input."""
