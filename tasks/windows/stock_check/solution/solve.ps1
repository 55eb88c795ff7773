$ErrorActionPreference = 'Stop'
Set-Location (Join-Path $env:ALE_HOME 'Documents')
$ordered = @{}
Import-Csv orders.csv -Encoding UTF8 | Where-Object Status -ne 'cancelled' |
    ForEach-Object { $ordered[$_.Part] += [int]$_.Quantity }
Import-Csv stock.csv -Encoding UTF8 |
    Select-Object Part, @{ Name = 'Quantity'; Expression = { [int]$_.Minimum - [int]$_.OnHand + $ordered[$_.Part] } } |
    Where-Object Quantity -gt 0 |
    Export-Csv reorder.csv -NoTypeInformation -Encoding UTF8
