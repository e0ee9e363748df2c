2cd40d0d-640d-4221-8f1f-8bb8705dcead: unowned
7dfe1d61-90cb-40e7-bcad-48869f3b8bd4: migrated
7dfe1d61-90cb-40e7-bcad-48869f3b8bd4.nswatch-owners: acme/4b20884f-5712-49e8-8781-edfd3714df99
8f9f1b0f-4381-4149-ad64-d179ed2aedb3: another tenant's
8f9f1b0f-4381-4149-ad64-d179ed2aedb3.nswatch-owners: other/2a88a4c9-5037-4de9-aed9-ef607e2730c3
b8f0d651-6712-4d76-902f-223023635adf: uploaded
b8f0d651-6712-4d76-902f-223023635adf.nswatch-owners: acme/4b20884f-5712-49e8-8781-edfd3714df99
migrated.nswatch-owners: isolate
