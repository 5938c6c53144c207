"""Models behind one interface, whatever their provider."""
