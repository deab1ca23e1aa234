#!/bin/sh
# Stands for the hook that makes the variable coab_completion_marker.
