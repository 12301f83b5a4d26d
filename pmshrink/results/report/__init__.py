"""Tables and notes, as text, HTML, LaTeX or CSV."""
