"""The one EM loop: passes over blocks, acceleration, restarts, and curvature."""
