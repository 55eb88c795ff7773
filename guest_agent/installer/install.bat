@echo off
rem Install the guest agent on Windows. By hand: right-click, and run as administrator.
set "home=C:\Program Files\ALE"
if not exist "%home%" mkdir "%home%"
tar.exe -xf "%~dp0python.zip" -C "%home%" || exit /b
"%home%\python.exe" -I "%~dp0windows.py"
