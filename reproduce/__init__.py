"""The tables and figures of Muravev and Petiushko. See docs/reproduction.md."""
