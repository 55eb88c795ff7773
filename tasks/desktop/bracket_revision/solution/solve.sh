#!/bin/bash
exec freecadcmd revise.py
