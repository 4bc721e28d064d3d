"""How each transformation is applied, and over which factors it composes."""
