"""Files in; upright pictures, frames, sound, pages and text out."""
