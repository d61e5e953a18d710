"""Extract the text of a small in-memory PDF many times in a thread pool."""

from concurrent.futures import ThreadPoolExecutor

import pypdfium2 as pdfium

CONTENT = b"BT /F1 9 Tf 20 800 Td " + b"(Quarterly totals by region) Tj 0 -10 Td " * 70 + b"ET"
PDF = b"""%%PDF-1.4
1 0 obj <</Type/Catalog/Pages 2 0 R>> endobj
2 0 obj <</Type/Pages/Kids[3 0 R]/Count 1>> endobj
3 0 obj <</Type/Page/Parent 2 0 R/MediaBox[0 0 595 842]/Contents 4 0 R
/Resources<</Font<</F1<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>>> endobj
4 0 obj <</Length %d>> stream
%s
endstream endobj
trailer <</Root 1 0 R>>
""" % (len(CONTENT), CONTENT)


def extract(data: bytes) -> str:
    document = pdfium.PdfDocument(data)
    page = document[0]
    text_page = page.get_textpage()
    text = text_page.get_text_bounded()
    document.close()
    return text


with ThreadPoolExecutor(8) as pool:
    jobs = [pool.submit(extract, PDF) for _ in range(5000)]
print(sum(len(job.result()) for job in jobs))
