module embeddb

go 1.22
