#!/bin/sh
"$CUSTOM_SCRIPT_DIR/marker.sh"
