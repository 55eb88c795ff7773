@"%ALE_VERIFY_PYTHON%" -B -E -s verify.py
