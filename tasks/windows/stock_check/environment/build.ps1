$ErrorActionPreference = 'Stop'
$documents = New-Item -ItemType Directory -Force (Join-Path $env:ALE_HOME 'Documents')
Copy-Item stock.csv, orders.csv $documents
