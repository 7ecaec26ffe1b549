# yaml-language-server: $schema=schema.json
# Online Retail (Chen, Sain and Guo 2012): https://archive.ics.uci.edu/dataset/352/online+retail
# Save the workbook as CSV in data/online-retail/, and check that `encoding` and `date_format` fit what was written.
store: stores/online-retail
items:  # there is no table of products: their titles and prices sit in the invoices' lines
  source: data/online-retail/*.csv
  encoding: windows-1252
  where: CustomerID IS NOT NULL AND StockCode RLIKE '^[0-9]'  # not stock corrections, postage or fees
  id: StockCode
  id_type: text
  display: [Description]
  features:
    title: {type: text, column: Description}
    price: {type: number, column: UnitPrice}
interactions:
  source: data/online-retail/*.csv
  encoding: windows-1252
  where: StockCode RLIKE '^[0-9]'
  user: CustomerID
  item: StockCode
  weight: Quantity  # negative for a return
  timestamp: InvoiceDate
  date_format: "%m/%d/%Y %H:%M"
model: {repeats: true}
